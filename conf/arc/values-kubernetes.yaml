# Give after values.yaml. Each job runs in a pod of its own. After our hook has put the launchers in
# externals, GitHub's container hook copies that folder to the work volume, which the pod mounts.
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim:
    accessModes: [ReadWriteOnce]
    resources:
      requests:
        storage: 10Gi
