apiVersion: v2
name: tidegate
description: "An LLM gateway for agents: budgets, loop limits, cache protection and guards, enforced in code."
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
