# Build in an unpacked Linux release archive, whose binary is static:
#
#   docker build -f deploy/Dockerfile -t IMAGE .
#
# The image has no system CAs, so name every CA by a flag or in the kubeconfig.
# Mount a volume that user 65532 can write at /var/lib/seawall.
FROM scratch
COPY seawall /usr/local/bin/seawall
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/usr/local/bin/seawall"]
CMD ["--help"]
