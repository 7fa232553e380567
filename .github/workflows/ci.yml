name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Allow the user namespaces that mmdebstrap and hive's network links use
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Make room for the test images
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: sudo env "PATH=$PATH" bash .ci/run
