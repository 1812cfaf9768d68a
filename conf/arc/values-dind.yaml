# Give in place of values.yaml. The chart copies the image's externals into the volume dind-externals,
# which job containers mount. The runner mounts it too, so that its hook puts the launchers there.
containerMode:
  type: dind
template:
  spec:
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        # GitHub's image has no zstd. An image of your own that has it starts sooner.
        command:
          - sh
          - -c
          - |
            command -v zstd || sudo -n timeout 60 sh -c 'apt-get update && apt-get install -y zstd'
            exec /home/runner/run.sh
        envFrom:
          - configMapRef:
              name: actions-cached-runner-env
        volumeMounts:
          - name: actions-cached
            mountPath: /home/runner/actions-cached
            readOnly: true
          - name: dind-externals
            mountPath: /home/runner/externals
    volumes:
      - name: actions-cached
        configMap:
          name: actions-cached-runner
