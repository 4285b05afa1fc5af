//go:build deploy

package deploy_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apps "k8s.io/api/apps/v1"
	autoscaling "k8s.io/api/autoscaling/v2"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

type manifests struct {
	config     *core.ConfigMap
	deployment *apps.Deployment
	service    *core.Service
	budget     *policy.PodDisruptionBudget
	autoscaler *autoscaling.HorizontalPodAutoscaler
}

// decodeManifests refuses unknown and repeated fields, as kubectl does.
func decodeManifests(t *testing.T) (m manifests) {
	scheme, builder := runtime.NewScheme(), runtime.NewSchemeBuilder(core.AddToScheme, apps.AddToScheme, policy.AddToScheme, autoscaling.AddToScheme)
	require.NoError(t, builder.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	files, err := filepath.Glob("kubernetes/*")
	require.NoError(t, err)
	for _, file := range files {
		for document := range strings.SplitSeq(read(t, file), "\n---\n") {
			object, _, err := decoder.Decode([]byte(document), nil, nil)
			require.NoError(t, err, file)
			switch object := object.(type) {
			case *core.ConfigMap:
				m.config = object
			case *apps.Deployment:
				m.deployment = object
			case *core.Service:
				m.service = object
			case *policy.PodDisruptionBudget:
				m.budget = object
			case *autoscaling.HorizontalPodAutoscaler:
				m.autoscaler = object
			}
		}
	}
	return m
}

func TestTheManifestsAgree(t *testing.T) {
	m := decodeManifests(t)
	pod := m.deployment.Spec.Template
	for _, selector := range []*meta.LabelSelector{m.deployment.Spec.Selector, m.budget.Spec.Selector, {MatchLabels: m.service.Spec.Selector}} {
		assert.Equal(t, pod.Labels, selector.MatchLabels)
	}
	assert.Equal(t, m.deployment.Name, m.autoscaler.Spec.ScaleTargetRef.Name)
	assert.Equal(t, m.config.Name, pod.Spec.Volumes[0].ConfigMap.Name)
	assert.True(t, *pod.Spec.SecurityContext.RunAsNonRoot)

	drain, err := time.ParseDuration(regexp.MustCompile(`shutdown_timeout: (\S+)`).FindStringSubmatch(m.config.Data["weir.yaml"])[1])
	require.NoError(t, err)
	assert.Greater(t, time.Duration(*pod.Spec.TerminationGracePeriodSeconds)*time.Second, drain)
}

// project updates a mounted ConfigMap or Secret as the kubelet does: by swapping a link to a new folder.
func project(t *testing.T, mount, name, text string) {
	revision := "..rev" + time.Now().Format("150405.000000000")
	write(t, filepath.Join(mount, revision, name), text)
	sh(t, mount, "ln -s "+revision+" ..data_tmp; mv -T ..data_tmp ..data; [ -L "+name+" ] || ln -s ..data/"+name+" .")
}

// TestThePodsFilesRun runs the ConfigMap's file in a folder laid out like the pod.
func TestThePodsFilesRun(t *testing.T) {
	m := decodeManifests(t)
	container := m.deployment.Spec.Template.Spec.Containers[0]
	binary, root, at := filepath.Join(released(t), "weir"), t.TempDir(), replica(freeAddr(t))
	configs, secrets := root+container.VolumeMounts[0].MountPath, root+container.VolumeMounts[1].MountPath
	file := root + container.Args[len(container.Args)-1]
	const token, rotated = "the-first-token-0123456789abcdef", "the-second-token-0123456789abcdef"

	_, broker := mainJob(t, binary, "name: shop", "name: host")
	config := strings.NewReplacer("${file:", "${file:"+root, "nats:4222", broker, "0.0.0.0:8080", string(at),
		"http://payments", "http://"+freeAddr(t)).Replace(m.config.Data["weir.yaml"])
	project(t, configs, "weir.yaml", config)
	project(t, secrets, "token", token)
	assert.NotContains(t, sh(t, root, `"$WEIR" check --config "$FILE"`, "WEIR="+binary, "FILE="+file), "warning")

	start(t, binary, file, at)
	at.get(t, container.LivenessProbe.HTTPGet.Path, "")
	at.get(t, container.ReadinessProbe.HTTPGet.Path, "")
	assert.Contains(t, at.get(t, "/metrics", ""), "\n"+m.autoscaler.Spec.Metrics[0].External.Metric.Name+"{")

	project(t, configs, "weir.yaml", config+"  added: {stream: ORDERS, handler: drop}\n")
	eventually(t, func(t *assert.CollectT) { assert.Contains(t, at.get(t, "/api/v1/groups", token), `"added"`) })
	project(t, secrets, "token", rotated)
	eventually(t, func(t *assert.CollectT) { at.get(t, "/api/v1/groups", rotated) })
}
