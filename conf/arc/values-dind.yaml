# Give after values.yaml. The chart adds the Docker daemon to the pod.
containerMode:
  type: dind
