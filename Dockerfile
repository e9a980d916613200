# No CUDA base image: NVRTC and the CUDA runtime come as wheels with the cuda12 extra, and the
# NVIDIA container toolkit brings the driver.
FROM python:3.11.13-slim-bookworm AS build

RUN python -m venv /opt/gpusort
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip /opt/gpusort/bin/pip install '.[cuda12,delta]'


FROM python:3.11.13-slim-bookworm

# A new named volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --create-home gpusort \
    && install --directory --owner gpusort --group gpusort /data /cache
COPY --from=build /opt/gpusort /opt/gpusort

ENV PATH=/opt/gpusort/bin:$PATH \
    GPUSORT_DATA_DIR=/data \
    GPUSORT_CACHE_DIR=/cache \
    GPUSORT_HTTP_HOST=0.0.0.0 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

USER 10001
WORKDIR /home/gpusort
EXPOSE 8000
ENTRYPOINT ["gpusort"]
CMD ["serve"]
