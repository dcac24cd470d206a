apiVersion: v2
name: heli
description: Private aggregation. Installs an aggregator, a decryptor, or both for a trial.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
