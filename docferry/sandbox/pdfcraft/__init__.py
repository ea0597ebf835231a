"""The stand-in for PDF Craft's Transform API and its storage."""

from docferry.sandbox.pdfcraft.api import Api
from docferry.sandbox.pdfcraft.commands import Commands
from docferry.sandbox.pdfcraft.links import Links
from docferry.sandbox.pdfcraft.service import Service
from docferry.sandbox.pdfcraft.storage import Storage
from docferry.sandbox.server.control import Control
from docferry.sandbox.server.gateway import Gateway


def mount(gateway: Gateway, control: Control) -> None:
    service = Service(gateway.state)
    links = Links(gateway.state)
    Storage(service, links, gateway.fault_injector.chosen_results).mount(gateway)
    Api(service, links).mount(gateway)
    Commands(gateway, service, links).mount(control)
