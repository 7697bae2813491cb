//! A home's agent with Mosquitto.
