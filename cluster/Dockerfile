# The image for rayjob.yaml. From the top of the checkout:
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/confoundry .
# Add --build-arg TORCH=cuda for GPU nodes, and --build-arg EXTRA=assistive-gym for that simulator.
FROM rayproject/ray:2.61.0-py314-cpu
ARG TORCH=cpu
ARG EXTRA=
WORKDIR /home/ray/confoundry-source
COPY --chown=ray pyproject.toml constraints.txt README.md ./
COPY --chown=ray cluster/install.sh cluster/
COPY --chown=ray platform platform
COPY --chown=ray experiments experiments
RUN sh cluster/install.sh $EXTRA
WORKDIR /home/ray
