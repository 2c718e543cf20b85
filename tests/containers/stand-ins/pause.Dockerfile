# Stands in for the image that holds a pod's namespaces.
FROM scratch
COPY busybox /
USER 65535
ENTRYPOINT ["/busybox", "sleep", "2147483647"]
