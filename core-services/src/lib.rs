//! Arrowhead's core services: Service Registry, Authorization and Orchestrator.
