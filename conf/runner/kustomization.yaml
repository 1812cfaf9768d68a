# The two ConfigMaps that ../arc/values.yaml names: kubectl apply -n arc-runners -k conf/runner
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: actions-cached-runner
    files: [preload.cjs, patch-actions.cjs, job-started.sh]
  - name: actions-cached-runner-env
    literals:
      # The chart's Service, installed as `actions-cached` in the namespace `actions-cached`.
      - ACTIONS_CACHED_URL=http://actions-cached.actions-cached.svc:3000/
      - NODE_OPTIONS=--require /home/runner/actions-cached/preload.cjs
      - ACTIONS_RUNNER_HOOK_JOB_STARTED=/home/runner/actions-cached/job-started.sh
