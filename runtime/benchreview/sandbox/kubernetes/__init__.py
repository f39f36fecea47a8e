"""The Kubernetes backend: each sandbox is a pod, and all that enters or leaves it travels over exec."""
