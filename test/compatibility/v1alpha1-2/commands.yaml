programs: [sluice, kubectl-sluice]

flags:
  check: [--config, --namespaces]
  agent: [--stop-grace]
  inject: [--image, -c, --container, --port]
  list: [--server, --token, --workspace, --certificate-authority, --kubeconfig, --context, -n, --namespace]
  kubeconfig: [--server, --token, --workspace, --certificate-authority, --kubeconfig, --context, -n, --namespace, --save, --name]
  describe: [--replica, --check]
  logs: [--replica, --all-replicas]
  exec: [--replica, -i, --stdin, -t, --tty]
  sync: [--server, --token, --workspace, --certificate-authority, --kubeconfig, --context, -n, --namespace, --replica, -c, --component, -w, --watch, --restart]
  port-forward: [--replica, --address]
  open: [--server, --token, --workspace, --certificate-authority, --kubeconfig, --context, -n, --namespace, -c, --component, --verb, --path, --share, --print]
  call: [--replica]

runs:
  check: { args: [check, --config, config/plain.yaml], result: { stdout: !match 'ok +config[^]*failed: 0' } }
  list: { args: [list], result: { stdout: !match '^NAME +READY +STATE +TEMPLATE[^]*\ngallery +True +Ready +gallery' } }
  list -n: { args: [list, deployments, -n, team-a], result: { stdout: !match \nshop } }
  kubeconfig:
    args: [kubeconfig, --kubeconfig, config/caller.kubeconfig]
    env: {}
    result: { stdout: !match 'server: https://.*/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy' }
  SLUICE_SERVER beside --context:
    args: [describe, gallery, --kubeconfig, config/caller.kubeconfig, --context, owner]
    result: { stdout: !match gallery }
  describe --check: { args: [describe, gallery, --check], result: { stdout: !match 'app +exec +yes +yes' } }
  logs --all-replicas: { args: [logs, gallery, --all-replicas], result: { stdout: !match '\[\w+\] line 100\n' } }
  exec -i: { args: [exec, gallery, -i, --, tr, a-z, A-Z], input: hello, result: { stdout: HELLO } }
  sync, with a command:
    args: [sync, project, gallery, --, cat, hello.txt]
    result: { stdout: !match 'Synced: 1 changed, 0 deleted[^]*hello\n' }
  open --print:
    args: [open, gallery, --path, /cart, --print]
    result: { stdout: !match '^https://gallery-\w+\.previews\.test/\.sluice/open\?ticket=\S+\n$' }
  open --share: { args: [open, gallery, --share, 1h30m, --print], result: { stdout: !match ticket= } }
  inject:
    args: [inject, shop.yaml, --image, sluice-gateway]
    result: { stdout: !match 'kind: Deployment[^]*sluice.dev/enabled[^]*kind: Service[^]*name: shop-sluice[^]*kind: Secret' }
