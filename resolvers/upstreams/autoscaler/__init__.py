"""The cluster autoscaler's externalgrpc cloud provider, and the autoscaler's status ConfigMap."""
