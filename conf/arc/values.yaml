# Values for the gha-runner-scale-set chart, to give after your own. Helm replaces lists whole, so
# if yours set template.spec.containers or volumes, move these items into them.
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
    volumes:
      - name: actions-cached
        configMap:
          name: actions-cached-runner
