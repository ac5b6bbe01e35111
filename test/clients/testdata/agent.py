"""Writes an object, and then follows all pods, with the library's defaults."""

from kubernetes import client, config, watch

config.load_incluster_config()
api = client.CoreV1Api()

made = api.create_namespaced_config_map("apps", {"metadata": {"generateName": "python-"}})
patched = api.patch_namespaced_config_map(made.metadata.name, "apps", {"data": {"key": "value"}})
assert patched.data == {"key": "value"}
api.delete_namespaced_config_map(made.metadata.name, "apps")

while True:
    pods = api.list_pod_for_all_namespaces()
    for pod in pods.items:
        print(pod.metadata.name, flush=True)
    try:
        for event in watch.Watch().stream(api.list_pod_for_all_namespaces, resource_version=pods.metadata.resource_version):
            print(event["object"].metadata.name, flush=True)
    except client.ApiException as error:
        if error.status != 410:
            raise
