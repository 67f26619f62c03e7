a list in the Pod view:
  request: { path: /apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/pods }
  record: { type: pods, user: owner, resource: instances, status: 200 }
the making of a share link:
  request:
    method: POST
    path: /apis/subresources.sluice.dev/v1alpha1/previewlinks
    body: { spec: { name: gallery, shareSeconds: 60 } }
  record: { type: preview, preview: share, instance: gallery, status: 201 }
