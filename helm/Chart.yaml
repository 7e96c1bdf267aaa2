apiVersion: v2
name: driftline
description: A self-hosted monitor for machine-learning models in production
type: application
version: 0.2.0
appVersion: 0.2.0.dev0
kubeVersion: ">=1.25.0-0"
