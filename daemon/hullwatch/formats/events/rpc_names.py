"""Zeek's names for the RPC interfaces and operations that matter in an intrusion. Suricata logs only their numbers."""

INTERFACES = {
    "367abb81-9844-35f1-ad32-98f038001003": "svcctl",
    "1ff70682-0a51-30e8-076d-740be8cee98b": "atsvc",
    "86d35949-83c9-4044-b424-db363231fd0c": "ITaskSchedulerService",
    "e3514235-4b06-11d1-ab04-00c04fc2dcd2": "drsuapi",
    "338cd001-2244-31f1-aaaa-900038001003": "winreg",
    "9556dc99-828c-11cf-a37e-00aa003240c7": "IWbemServices",
    "f309ad18-d86a-11d0-a075-00c04fb68820": "IWbemLevel1Login",
    "000001a0-0000-0000-c000-000000000046": "IRemoteSCMActivator",
    "99fcfec4-5260-101b-bbcb-00aa0021347a": "IObjectExporter",
    "4b324fc8-1670-01d3-1278-5a47bf6ee188": "srvsvc",
    "6bffd098-a112-3610-9833-46c3f87e345a": "wkssvc",
    "12345778-1234-abcd-ef00-0123456789ac": "samr",
    "12345778-1234-abcd-ef00-0123456789ab": "lsarpc",
    "12345678-1234-abcd-ef00-01234567cffb": "netlogon",
    "12345678-1234-abcd-ef00-0123456789ab": "spoolss",
    "e1af8308-5d1f-11c9-91a4-08002b14a0fa": "epmapper",
}
OPERATIONS = {
    "svcctl": {
        0: "CloseServiceHandle", 1: "ControlService", 2: "DeleteService", 6: "QueryServiceStatus",
        11: "ChangeServiceConfigW", 12: "CreateServiceW", 15: "OpenSCManagerW", 16: "OpenServiceW", 19: "StartServiceW",
        23: "ChangeServiceConfigA", 24: "CreateServiceA", 27: "OpenSCManagerA", 28: "OpenServiceA", 31: "StartServiceA",
        44: "CreateServiceWOW64A", 45: "CreateServiceWOW64W",
    },
    "atsvc": {0: "NetrJobAdd"},
    "ITaskSchedulerService": {1: "SchRpcRegisterTask", 12: "SchRpcRun", 13: "SchRpcDelete"},
    "drsuapi": {
        0: "DRSBind", 1: "DRSUnbind", 2: "DRSReplicaSync", 3: "DRSGetNCChanges", 5: "DRSReplicaAdd",
        12: "DRSCrackNames", 16: "DRSDomainControllerInfo", 17: "DRSAddEntry",
    },
    "winreg": {6: "BaseRegCreateKey", 20: "BaseRegSaveKey", 22: "BaseRegSetValue"},
    "IWbemServices": {20: "ExecQuery", 24: "ExecMethod", 25: "ExecMethodAsync"},
    "IWbemLevel1Login": {6: "NTLMLogin"},
    "IRemoteSCMActivator": {3: "RemoteGetClassObject", 4: "RemoteCreateInstance"},
    "srvsvc": {12: "NetrSessionEnum", 15: "NetrShareEnum", 16: "NetrShareGetInfo"},
    "wkssvc": {2: "NetrWkstaUserEnum"},
    "samr": {13: "SamrEnumerateUsersInDomain", 25: "SamrGetMembersInGroup", 33: "SamrGetMembersInAlias"},
    "netlogon": {
        4: "NetrServerReqChallenge", 26: "NetrServerAuthenticate3", 30: "NetrServerPasswordSet2",
        39: "NetrLogonSamLogonEx", 45: "NetrLogonSamLogonWithFlags",
    },
    "epmapper": {3: "ept_map"},
}  # fmt: skip


def interface_name(uuid: str) -> str:
    return INTERFACES.get(uuid.lower(), f"unknown-{uuid}") if uuid else ""


def operation_name(interface: str, number: int) -> str:
    return OPERATIONS.get(interface, {}).get(number, f"unknown-{number}") if number >= 0 else ""
