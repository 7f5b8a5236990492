FROM python:3.11-slim AS build
# Add object storage and Dask with --build-arg EXTRAS=s3,cluster
ARG EXTRAS=
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/pca \
    && python -m pip --python /opt/pca/bin/python install --no-cache-dir --constraint constraints.txt \
        ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
# The font lets PNG plots show Chinese, Japanese and Korean names.
RUN apt-get update && apt-get install --yes --no-install-recommends fonts-wqy-microhei && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin pca && install -d --owner pca --group pca /data
COPY --from=build /opt/pca /opt/pca
# Matplotlib keeps a font cache, and /tmp is the one place outside the volume that the user can write to.
ENV PATH=/opt/pca/bin:$PATH \
    MPLCONFIGDIR=/tmp/matplotlib \
    PCA_HOST=0.0.0.0 \
    PCA_DATA_DIR=/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["pca-service", "probe"]
CMD ["pca-service", "serve"]
