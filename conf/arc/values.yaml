# Values for the gha-runner-scale-set chart, to give after your own. Helm replaces lists whole, so
# if yours set template.spec.containers or volumes, move these items into them.
template:
  spec:
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/home/runner/run.sh]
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
