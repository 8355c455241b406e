"""The discovery methods. Modules are named and not imported, so that editing one reruns only it."""

from typing import NamedTuple


class Method(NamedTuple):
    title: str
    builder: str  # "module:function", of the type discovery.problem.Search


METHODS = {
    "eap": Method("EAP", "misrank.discovery.eap:search"),
    "eap_ig": Method("EAP-IG", "misrank.discovery.eap_ig:search"),
    "acdc": Method("ACDC", "misrank.discovery.acdc:search"),
    "edge_sp": Method("Edge-SP", "misrank.discovery.edge_sp:search"),
}
