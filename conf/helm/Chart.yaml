apiVersion: v2
name: actions-cached
description: A self-hosted GitHub Actions cache server
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.21.0-0"
