# An Envoy in front of a telemetry service whose queries fan out to the apiserver.
# It spends the limits of deploy/policies/fan-out.yaml. Replace seawall.example,
# the two loopback addresses and the files under /etc/envoy/tls.
#
# This file is checked against Envoy's protos, but no Envoy has run it.
static_resources:
  listeners:
    - name: queries
      address:
        socket_address: {address: 127.0.0.1, port_value: 10000}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: queries
                # Or a client could pick its budget with X-Forwarded-For.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: telemetry
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: telemetry}
                      # One descriptor each. A query pays both, or neither.
                      rate_limits:
                        - actions:
                            - generic_key: {descriptor_key: rule, descriptor_value: queries}
                        - actions:
                            - generic_key: {descriptor_key: rule, descriptor_value: queries-per-address}
                            - remote_address: {}
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: seawall
                      timeout: 0.25s
                      # Seawall is most likely to be away or busy when the apiserver
                      # can least afford a fan-out.
                      failure_mode_deny: true
                      status_on_error: {code: ServiceUnavailable}
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: {cluster_name: seawall}
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: telemetry
      type: STATIC
      connect_timeout: 1s
      load_assignment:
        cluster_name: telemetry
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9090}
    - name: seawall
      type: STRICT_DNS
      connect_timeout: 1s
      load_assignment:
        cluster_name: seawall
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: seawall.example, port_value: 8444}
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {max_concurrent_streams: 100}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          sni: seawall.example
          common_tls_context:
            # Seawall's gRPC server refuses a handshake without this.
            alpn_protocols: [h2]
            tls_params: {tls_maximum_protocol_version: TLSv1_3}
            # From --admin-ca-file, for CN=telemetry-envoy, in none of --admin-groups.
            tls_certificates:
              - certificate_chain: {filename: /etc/envoy/tls/client.crt}
                private_key: {filename: /etc/envoy/tls/client.key}
            validation_context:
              trusted_ca: {filename: /etc/envoy/tls/seawall-ca.crt}
              # Without a name, any certificate from that CA would do.
              match_typed_subject_alt_names:
                - san_type: DNS
                  matcher: {exact: seawall.example}
