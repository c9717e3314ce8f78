"""The ResourcePool REST API of the HAMi WebUI fork that adds pools."""
