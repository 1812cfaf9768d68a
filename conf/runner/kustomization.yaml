# The two ConfigMaps that ../arc/values.yaml names: kubectl apply -n arc-runners -k conf/runner
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: actions-cached-runner
    files:
      - hooks.sh
      - job-started.sh
      - job-started.js
      - job-completed.sh
      - job-completed.js
      - job.cjs
      - first-action.cjs
      - build-tools.cjs
      - launchers.cjs
      - files.cjs
      - launcher.sh
      - keep-variables.cjs
      - preload.cjs
  - name: actions-cached-runner-env
    literals:
      # The chart's Service, installed as `actions-cached` in the namespace `actions-cached`.
      - ACTIONS_CACHED_URL=http://actions-cached.actions-cached.svc:3000/
      - ACTIONS_RUNNER_HOOK_JOB_STARTED=/home/runner/actions-cached/job-started.sh
      - ACTIONS_RUNNER_HOOK_JOB_COMPLETED=/home/runner/actions-cached/job-completed.sh
      # The build tools that jobs get the remote cache for, such as turbo,gradle.
      - ACTIONS_CACHED_TOOLS=none
