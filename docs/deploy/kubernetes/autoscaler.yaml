apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: weir
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: weir}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # External, not Pods: every replica reports the whole fleet's number.
    - type: External
      external:
        metric: {name: weir_consumer_runnable_backlog}
        target: {type: AverageValue, averageValue: "1000"}
