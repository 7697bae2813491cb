//! Connects a home's agent to MQTT devices and Home Assistant.
