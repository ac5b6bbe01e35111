scrape_configs:
  - job_name: pods
    kubernetes_sd_configs: [{role: pod}]
    # Dropped targets are still listed, and nothing is scraped.
    relabel_configs: [{action: drop, source_labels: [job], regex: pods}]
