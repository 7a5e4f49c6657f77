# A tag such as v0.1.0 becomes a draft release. If the variable IMAGE names a repository, the image is also pushed there,
# with the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  release:
    # The commands need a C library at least as new as this one's.
    runs-on: ubuntu-22.04
    env:
      ARCHITECTURES: amd64 arm64
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install the toolchains
        run: |
          sudo apt-get update
          sudo apt-get install --yes buildah gcc-aarch64-linux-gnu skopeo
          rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu
          rustup default 1.95

      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package tenon | sed 's/.*[#@]//')"

      - run: make audit
      - run: make dist
      - run: sudo make check-dist

      - name: Push the image
        if: env.IMAGE != ''
        env:
          CREDENTIALS: ${{ secrets.REGISTRY_USER }}:${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          skopeo copy --all --dest-creds "$CREDENTIALS" "oci-archive:dist/tenon-$version.oci.tar" "docker://$IMAGE:$version"

      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md dist/*
