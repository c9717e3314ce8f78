"""The Pod Security Standards that a pod's spec may break."""

from resolvers.kubernetes.manifests.field import Field

_BASELINE_CAPABILITIES = """AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE
    SETFCAP SETGID SETPCAP SETUID SYS_CHROOT"""
_RESTRICTED_VOLUMES = """name configMap csi downwardAPI emptyDir ephemeral image
    persistentVolumeClaim projected secret"""
# The baseline allows only some of their values.
_LIMITED = ("seLinuxOptions", "procMount", "sysctls", "windowsOptions")


def broken_levels(spec: Field) -> tuple[str, ...]:
    containers = [*spec["containers"].items(), *spec["initContainers"].items()]
    if not _is_baseline(spec, containers):
        return ("baseline", "restricted")
    return () if _is_restricted(spec, containers) else ("restricted",)


def _is_baseline(spec: Field, containers: list[Field]) -> bool:
    contexts = [each["securityContext"] for each in (spec, *containers)]
    profiles = (each[name] for each in contexts for name in ("seccompProfile", "appArmorProfile"))
    return not (
        any(spec[name].flag() for name in ("hostNetwork", "hostPID", "hostIPC"))
        or any(each["hostPath"] for each in spec["volumes"].items())
        or any(port["hostPort"].value for each in containers for port in each["ports"].items())
        or any(each["privileged"].flag() for each in contexts)
        or any(each[name].value for each in contexts for name in _LIMITED)
        or any(each["type"].text() == "Unconfined" for each in profiles)
        or any(_capabilities(c, "add") - set(_BASELINE_CAPABILITIES.split()) for c in contexts)
    )


def _is_restricted(spec: Field, containers: list[Field]) -> bool:
    pod, contexts = spec["securityContext"], [each["securityContext"] for each in containers]
    sources = {key for v in spec["volumes"].items() for key, each in v.entries().items() if each}
    return (
        sources <= set(_RESTRICTED_VOLUMES.split())
        and pod["runAsNonRoot"].value is not False
        and all(each["runAsUser"].value != 0 for each in (pod, *contexts))
        and all(
            each["allowPrivilegeEscalation"].value is False
            and (each["runAsNonRoot"] or pod["runAsNonRoot"]).flag()
            and (each["seccompProfile"] or pod["seccompProfile"])
            and "ALL" in _capabilities(each, "drop")
            and _capabilities(each, "add") <= {"NET_BIND_SERVICE"}
            for each in contexts
        )
    )


def _capabilities(context: Field, change: str) -> set[str]:
    return {each.text() for each in context["capabilities"][change].items()}
