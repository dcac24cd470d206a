# Stand-ins for the public images, from Debian's packages, for machines that cannot pull any.
# Each has the user, paths and entry point that the deployments rely on in the original.
ARG BASE

FROM ${BASE} AS base
ENV DEBIAN_FRONTEND=noninteractive
# Before any package can take the id that the postgres image uses.
RUN groupadd --gid 999 postgres && useradd --uid 999 --gid 999 --home-dir /var/lib/postgresql postgres \
 && printf 'APT::Install-Recommends false;\nDpkg::Options { "--force-unsafe-io"; };\n' > /etc/apt/apt.conf.d/stand-in \
 && apt-get update -qq
# It is also a pod's sandbox.
CMD ["sh", "-c", "trap exit TERM; sleep infinity & wait"]

FROM base AS postgres
RUN mkdir -p /etc/postgresql-common/createcluster.d \
 && echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/none.conf \
 && apt-get install -qq postgresql-17 > /dev/null \
 && install -d -o postgres -g postgres -m 1777 /var/lib/postgresql/data
ENV PATH=$PATH:/usr/lib/postgresql/17/bin PGDATA=/var/lib/postgresql/data LANG=C.UTF-8
COPY postgres.sh /usr/local/bin/
STOPSIGNAL SIGINT
ENTRYPOINT ["postgres.sh"]
CMD ["postgres"]

FROM base AS proxy
RUN apt-get install -qq haproxy > /dev/null
USER haproxy
STOPSIGNAL SIGUSR1
CMD ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]

FROM base AS prometheus
RUN apt-get install -qq prometheus promtool > /dev/null && install -d -o nobody /prometheus
USER nobody
ENTRYPOINT ["prometheus"]
CMD ["--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"]
