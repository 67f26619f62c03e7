# The first document is a patch. Save all of this as FILE, and run:
#   kubectl apply -f FILE -l sluice.dev/deployment=old
#   kubectl patch deployment old -n team-a --patch-file FILE
apiVersion: apps/v1
kind: Deployment
metadata:
  name: old
  namespace: team-a
  labels:
    sluice.dev/enabled: "true"
spec:
  template:
    metadata:
      labels:
        sluice.dev/deployment: old
    spec:
      initContainers:
        - name: sluice-agent
          image: sluice
          command:
            - cp
            - -R
            - /sluice/.
            - /mnt
          volumeMounts:
            - name: sluice-agent
              mountPath: /mnt
          resources:
            limits:
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
            seccompProfile:
              type: RuntimeDefault
      containers:
        - name: app
          command:
            - /sluice/bin/tini
            - -s
            - --
            - /sluice/lib/ld.so
            - --library-path
            - /sluice/lib
            - /sluice/bin/node
            - /sluice/dist/cli.js
            - agent
            - --host
            - 0.0.0.0
            - --workdir
            - "."
            - --token-file
            - /var/run/secrets/sluice.dev/token
            - --stop-grace
            - "1"
            - --
            - sh
            - -c
          volumeMounts:
            - name: sluice-agent
              mountPath: /sluice
              readOnly: true
            - name: sluice-token
              mountPath: /var/run/secrets/sluice.dev
              readOnly: true
      volumes:
        - name: sluice-agent
          emptyDir: {}
        - name: sluice-token
          secret:
            secretName: old-sluice
---
apiVersion: v1
kind: Service
metadata:
  name: old-sluice
  namespace: team-a
  labels:
    sluice.dev/deployment: old
spec:
  selector:
    sluice.dev/deployment: old
  ports:
    - name: http
      port: 8080
    - name: control
      port: 7070
    - name: exec
      port: 7071
---
apiVersion: v1
kind: Secret
metadata:
  name: old-sluice
  namespace: team-a
  labels:
    sluice.dev/deployment: old
type: Opaque
data:
  token: b2xkLXRva2Vu
