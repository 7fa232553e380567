# One agent's CLI. hive appends the `image_steps` of the agent's row, then switches back to the agent's user.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER root

# Claude Code and Beads fetch their binaries in install scripts, which npm 12 runs only when they are named.
ARG PACKAGES
ARG PACKAGE_NAMES
RUN NPM_CONFIG_ALLOW_SCRIPTS="$PACKAGE_NAMES" npm install --global --no-fund --no-audit --cache /tmp/npm $PACKAGES \
 && rm -rf /tmp/* /root/.npm
