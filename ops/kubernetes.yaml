# Workers, the job API and Flower, over your own Redis and bucket. No cluster has run this file.
# Its pods meet the "restricted" level of the Pod Security Standards.
# docs/operations.md says how to make the image and the Secret that it needs.
apiVersion: v1
kind: ConfigMap
metadata: {name: docferry}
data:
  DOCFERRY_STORE: s3://your-bucket/store
  DOCFERRY_LOG_FORMAT: json
  DOCFERRY_REDIS_URL_FILE: /secrets/redis-url
  AWS_SHARED_CREDENTIALS_FILE: /secrets/aws-credentials
  AWS_DEFAULT_REGION: us-east-1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: docferry-worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: docferry-worker}}
  template:
    metadata: {labels: {app: docferry-worker}}
    spec:
      # On SIGTERM a worker hands its steps back within seconds.
      terminationGracePeriodSeconds: 30
      # The pod's first process then reaps the children of a worker process that was killed.
      shareProcessNamespace: true
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: registry.example/docferry
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command: [docferry, worker]
          envFrom: [{configMapRef: {name: docferry}}]
          env:
            - {name: PDFCRAFT_API_KEY_FILE, value: /secrets/api-key}
            - {name: DOCFERRY_WEBHOOK_SECRET_FILE, value: /secrets/webhook-secret}
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
          readinessProbe:
            exec: {command: [docferry, doctor, --local]}
            periodSeconds: 30
            timeoutSeconds: 30
          # No restart would bring Redis back, so only a worker that is silent while Redis answers fails this.
          livenessProbe:
            exec: {command: [sh, -c, "! timeout 25 docferry doctor --local --timeout 10 | grep '^FAILED *workers'"]}
            initialDelaySeconds: 60
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 5
      volumes:
        - name: secrets
          secret:
            secretName: docferry
            items:
              - {key: redis-url, path: redis-url}
              - {key: aws-credentials, path: aws-credentials}
              - {key: api-key, path: api-key}
              - {key: webhook-secret, path: webhook-secret}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: docferry-api}
spec:
  replicas: 2
  selector: {matchLabels: {app: docferry-api}}
  template:
    metadata: {labels: {app: docferry-api}}
    spec:
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: api
          image: registry.example/docferry
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command: [docferry, serve, --host, 0.0.0.0, --port, "8000"]
          envFrom: [{configMapRef: {name: docferry}}]
          env: [{name: DOCFERRY_API_TOKEN_FILE, value: /secrets/api-token}]
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
          readinessProbe: {httpGet: {path: /healthz, port: 8000}, timeoutSeconds: 5}
          # /healthz fails while Redis is away, which no restart would mend.
          livenessProbe: {httpGet: {path: /openapi.json, port: 8000}, initialDelaySeconds: 30, timeoutSeconds: 5}
          # Requests still arrive for a moment after the pod has left its Service.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
      volumes:
        - name: secrets
          secret:
            secretName: docferry
            items:
              - {key: redis-url, path: redis-url}
              - {key: aws-credentials, path: aws-credentials}
              - {key: api-token, path: api-token}
---
apiVersion: v1
kind: Service
metadata: {name: docferry-api}
spec:
  selector: {app: docferry-api}
  ports: [{port: 8000}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: docferry-flower}
spec:
  replicas: 1
  selector: {matchLabels: {app: docferry-flower}}
  template:
    metadata: {labels: {app: docferry-flower}}
    spec:
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: flower
          image: registry.example/docferry
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command: [docferry, flower, --host, 0.0.0.0, --port, "5555"]
          envFrom: [{configMapRef: {name: docferry}}]
          env: [{name: DOCFERRY_FLOWER_PASSWORD_FILE, value: /secrets/flower-password}]
          volumeMounts: [{name: secrets, mountPath: /secrets, readOnly: true}]
          readinessProbe: {httpGet: {path: /healthcheck, port: 5555}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthcheck, port: 5555}, initialDelaySeconds: 30, timeoutSeconds: 5}
      volumes:
        - name: secrets
          secret:
            secretName: docferry
            items:
              - {key: redis-url, path: redis-url}
              - {key: aws-credentials, path: aws-credentials}
              - {key: flower-password, path: flower-password}
---
apiVersion: v1
kind: Service
metadata: {name: docferry-flower}
spec:
  selector: {app: docferry-flower}
  ports: [{port: 5555}]
