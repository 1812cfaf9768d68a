# Give after values.yaml. Each job runs in a pod of its own, which shares the work volume and with
# it the patched actions.
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim:
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: 10Gi
