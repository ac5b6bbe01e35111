// Writes an object, and then follows all pods, with the library's defaults.
import assert from 'node:assert';
import * as k8s from '@kubernetes/client-node';

const config = new k8s.KubeConfig();
config.loadFromCluster();
const api = config.makeApiClient(k8s.CoreV1Api);

const made = await api.createNamespacedConfigMap({ namespace: 'apps', body: { metadata: { generateName: 'javascript-' } } });
const named = { namespace: 'apps', name: made.metadata.name };
const replaced = await api.replaceNamespacedConfigMap({ ...named, body: { ...made, data: { key: 'value' } } });
assert.deepEqual(replaced.data, { key: 'value' });
await api.deleteNamespacedConfigMap(named);

const informer = k8s.makeInformer(config, '/api/v1/pods', () => api.listPodForAllNamespaces());
informer.on('add', (pod) => console.log(pod.metadata.name));
// It has stopped for good, unless its owner starts it again.
informer.on('error', (error) => {
    console.error(error);
    process.exit(1);
});
await informer.start();
