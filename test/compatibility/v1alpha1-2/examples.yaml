target-namespace:
  request: { path: /apis/subresources.sluice.dev/v1alpha1/namespaces/team-a/helmreleases/shop/proxy/a }
  answer: { status: 200, json: { url: /a } }
