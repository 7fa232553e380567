# The tools that every agent's image shares. BASE_IMAGE is Debian with Node and npm.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      bash build-essential ca-certificates curl gh git iproute2 jq less ncurses-term openssh-client procps \
      python3 python3-dev python3-pip python3-venv python-is-python3 ripgrep tini tzdata unzip wget xz-utils zsh \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
 && pip install --no-cache-dir --break-system-packages --root-user-action=ignore uv

# Node's image has its own user at id 1000.
RUN old=$(getent passwd 1000 | cut -d: -f1) \
 && if [ -n "$old" ]; then userdel --remove "$old"; fi \
 && { getent group 1000 >/dev/null || groupadd --gid 1000 agent; } \
 && useradd --uid 1000 --gid 1000 --no-create-home --shell /bin/bash agent \
 && install -d -o 1000 -g 1000 /home/agent /workspace \
 && find / -xdev -type f -perm /6000 -exec chmod a-s {} +

ENV LANG=C.UTF-8
WORKDIR /workspace
USER agent
ENTRYPOINT ["tini", "--"]
CMD ["bash"]
