# docker compose up                     one service on http://127.0.0.1:8000
# docker compose --profile cluster up   also two replicas, on 8001 and 8002, that share a bucket and a Dask cluster
#
# To give the cluster's jobs a file, as s3://pca/tables/rows.parquet:
#   docker compose cp rows.parquet store:/tmp
#   docker compose exec store weed filer.copy /tmp/rows.parquet http://store:8888/buckets/pca/tables/
name: pca-service

x-access: &access
  # Ports are published on loopback alone. Set PCA_API_KEYS before you widen that: keys override this line.
  PCA_ALLOW_ANONYMOUS: "true"
  PCA_ALLOWED_HOSTS: ${PCA_ALLOWED_HOSTS:-pca,replica-1,replica-2} # for other containers; loopback's names always work
  PCA_API_KEYS: ${PCA_API_KEYS:-}
  PCA_READ_ONLY_API_KEYS: ${PCA_READ_ONLY_API_KEYS:-}

# These open only the store below, which publishes no port.
x-store-keys: &store-keys
  AWS_ACCESS_KEY_ID: pca
  AWS_SECRET_ACCESS_KEY: pca-local-only

x-store-client: &store-client
  <<: *store-keys
  AWS_ENDPOINT_URL: http://store:8333
  AWS_REGION: us-east-1

x-service: &service
  restart: unless-stopped
  stop_grace_period: 60s # for the requests in flight
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  <<: *service
  profiles: [cluster]
  networks: [cluster]
  build:
    context: .
    args:
      EXTRAS: s3,cluster

x-replica: &replica
  <<: *cluster
  environment:
    <<: [*access, *store-client]
    PCA_STORE_URL: s3://pca/store
    PCA_JOB_ROOTS: s3://pca/tables
    PCA_DASK_SCHEDULER: tcp://scheduler:8786
  depends_on:
    bucket:
      condition: service_completed_successfully
    scheduler:
      condition: service_started

x-seaweedfs: &seaweedfs
  profiles: [cluster]
  networks: [cluster]
  image: chrislusf/seaweedfs:4.18

services:
  pca:
    <<: *service
    build: .
    environment: *access
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["models:/data"]

  replica-1:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8002:8000"]

  # Dask has no authentication: whoever reaches its ports can run code. Publish none of them.
  scheduler:
    <<: *cluster
    command: dask scheduler --host scheduler --port 8786 --no-dashboard
    healthcheck:
      disable: true

  worker:
    <<: *cluster
    # Unless told, Dask gives a worker of one thread the memory ÷ the cores. A fraction is of the whole memory.
    command: dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0.4 --no-dashboard
    environment: *store-client
    depends_on: [scheduler]
    healthcheck:
      disable: true
    deploy:
      replicas: 2

  store:
    <<: *seaweedfs
    restart: unless-stopped
    stop_grace_period: 60s # it takes half a minute to stop
    entrypoint: weed
    command: >-
      server -dir=/data -ip=store -s3 -s3.port.iceberg=0
      -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=100
    environment: *store-keys
    volumes: ["objects:/data"]
    healthcheck:
      test: wget -q -O /dev/null http://store:8333/healthz
      interval: 5s
      start_period: 60s

  bucket:
    <<: *seaweedfs
    entrypoint: sh -c
    command: ["echo s3.bucket.create -name pca | weed shell -master=store:9333 -filer=store:8888"]
    depends_on:
      store:
        condition: service_healthy

networks:
  cluster:

volumes:
  models:
  objects:
