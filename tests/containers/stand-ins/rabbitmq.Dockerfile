# Stands in for rabbitmq:4, with the same user, folders and command.
FROM localhost/stand-in/debian:test
COPY . /opt/rabbitmq
RUN echo 'rabbitmq:x:999:999::/var/lib/rabbitmq:/bin/sh' >>/etc/passwd \
 && install -d -o 999 -g 999 -m 1777 /var/lib/rabbitmq /var/log/rabbitmq /etc/rabbitmq/conf.d \
 && echo 'log.console = true' >/etc/rabbitmq/conf.d/10-defaults.conf \
 && sed -i 's/^SYS_PREFIX=.*/SYS_PREFIX=/' /opt/rabbitmq/lib/rabbitmq/sbin/rabbitmq-defaults
ENV PATH=/opt/rabbitmq/lib/rabbitmq/sbin:/opt/rabbitmq/bin:$PATH HOME=/var/lib/rabbitmq LANG=C.UTF-8
VOLUME /var/lib/rabbitmq
CMD ["rabbitmq-server"]
