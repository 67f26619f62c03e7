gateway:
  the index:
    request: { path: /dataplane/clusters/default/instances/gallery?check=true }
    answer:
      status: 200
      json:
        state: running
        replicas: [!any string]
        verbs:
          proxy:
            previewOrigin: !match ^https://gallery-\w+\.previews\.test$
            check: { allowed: true, reachable: true }
        components: { app: { replicas: [!any string], verbs: { exec: { interactive: true } } } }
        activity: { notSuspended: !any string }
  a replica that is not there:
    request: { path: /dataplane/clusters/default/instances/gallery/proxy/, headers: { Sluice-Replica: "0123456789" } }
    answer: { status: 404 }
  a log, with its replica:
    request: { path: /dataplane/clusters/default/instances/gallery/components/app/log?tailLines=1 }
    answer: { status: 200, headers: { sluice-replica: !any string, x-log-options: !match timestamps } }
  a tokenless verb, behind a trusted proxy:
    request: { path: /dataplane/clusters/default/instances/gallery/proxy/, headers: { X-Forwarded-For: 192.0.2.1 } }
    answer: { text: !match '^(?!.*control-token).*"x-forwarded-for":"192.0.2.1"' }
  a blocked user:
    request: { path: /dataplane/clusters/default/instances/gallery, user: assistant }
    answer: { status: 403, json: { message: !match blocked } }
  a blocked object:
    request: { path: /dataplane/clusters/default/instances/closed }
    answer: { status: 403, json: { message: !match under review } }
  an object that the selector picks:
    request: { path: /apis/subresources.sluice.dev/v1alpha1/namespaces/team-a/deployments/shop/proxy/a }
    answer: { status: 200, json: { url: /a } }
  an object that it does not:
    request: { path: /apis/subresources.sluice.dev/v1alpha1/namespaces/team-a/deployments/unlabelled }
    answer: { status: 404 }
  the Pod view's discovery:
    request: { path: /apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1 }
    answer: { json: { resources: [{ name: pods }, { name: pods/log }, { name: pods/exec }, { name: pods/portforward }] } }
  a Pod:
    request: { path: /apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/namespaces/default/pods/gallery }
    answer:
      json:
        kind: Pod
        metadata: { name: gallery, uid: uid-of-gallery }
        spec: { containers: [{ name: app }] }
        status: { phase: Running, conditions: [{ type: Ready, status: "True" }] }
  a Pod's log:
    request: { path: /apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/namespaces/default/pods/gallery/log }
    answer: { status: 200, text: !match line 100\n }
  a preview link:
    request: { method: POST, path: /apis/subresources.sluice.dev/v1alpha1/previewlinks, body: { spec: { name: gallery, path: /cart } } }
    answer:
      status: 201
      json: { status: { url: !match /\.sluice/open\?ticket=, origin: !any string, expirationTimestamp: !any string } }
  a visitor with no session:
    request: { path: /cart, user: null, headers: { Host: a.previews.test, Sec-Fetch-Mode: navigate } }
    answer: { status: 302, headers: { location: "https://portal.test/open?rd=https%3A%2F%2Fa.previews.test%2Fcart" } }
frontDoor:
  the rest of the API: { request: { path: /clusters/acme/version }, answer: { status: 200 } }
admin:
  the open calls: { request: { path: /calls?user=nobody }, answer: { json: { calls: [], commands: [], omitted: 0 } } }
agent:
  /runningz: { request: { path: /runningz, headers: {} }, answer: { status: 200 } }
  the manifest:
    before: { method: POST, path: /sync, body: { files: [{ path: a.txt, content: a }] } }
    request: { path: /sync }
    answer: { json: { agentID: !any string, files: [{ path: a.txt, size: 1, sha256: !any string, executable: false }] } }
agentExec:
  a call with no token: { request: { path: /exec?command=true, headers: {} }, answer: { status: 401 } }
webSockets:
  interactive exec:
    request:
      path: /dataplane/clusters/default/instances/gallery/components/app/exec?command=head&command=-c5&stdin=true
      protocols: [v5.channel.k8s.io]
      send: "\0hello"
    answer: { protocol: v5.channel.k8s.io, received: !match '\x01hello\x03.*"Success"' }
