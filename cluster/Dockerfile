# The image for rayjob.yaml. From the top of the checkout:
#   docker build --file cluster/Dockerfile --tag YOUR_REGISTRY/confoundry .
FROM rayproject/ray:2.61.0-py311-cpu
WORKDIR /home/ray/confoundry-source
COPY --chown=ray pyproject.toml constraints.txt README.md ./
COPY --chown=ray platform platform
COPY --chown=ray experiments experiments
RUN python -m pip install --no-cache-dir -c constraints.txt '.[assistive-gym,recsim]' \
    && python -m pip install --no-cache-dir -c constraints.txt --no-deps recsim
WORKDIR /home/ray
