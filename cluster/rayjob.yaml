# One experiment on KubeRay 1.7, on a cluster that lasts as long as the job. Build the image from
# cluster/Dockerfile, fill in YOUR_REGISTRY and YOUR_BUCKET, then:
#
#   kubectl create secret generic confoundry-s3 --from-env-file=aws.env
#   kubectl apply -f cluster/rayjob.yaml
#   confoundry fetch s3://YOUR_BUCKET/quickstart
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: confoundry-quickstart
spec:
  entrypoint: confoundry run quickstart --storage s3://YOUR_BUCKET/quickstart
  backoffLimit: 2 # A new cluster resumes from the bucket.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          containers:
            - name: ray-head
              image: YOUR_REGISTRY/confoundry
              env:
                # Ray writes there once even with its usage statistics off.
                - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
              envFrom:
                - secretRef: {name: confoundry-s3} # AWS_ACCESS_KEY_ID and the like.
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 6 # A learner and 40 env runners need 41 CPUs.
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: YOUR_REGISTRY/confoundry
                resources:
                  requests: {cpu: "8", memory: 12Gi}
                  limits: {cpu: "8", memory: 12Gi}
