# The image's config, until you mount a folder with your own driftline.yaml at /etc/driftline.
external_url: http://localhost:8470
tokens:
  - {name: admin, role: admin, token: "${DRIFTLINE_TOKEN}"}
