//! Short ways to say things in Arrowhead's wire format.

use serde_json::{Value, json};

use crate::harness::Server;

pub fn system(name: &str, port: u16) -> Value {
    json!({"systemName": name, "address": "127.0.0.1", "port": port})
}

/// `base`, with the fields of `more` added or replaced.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn registration(provider: Value, service: &str) -> Value {
    json!({"providerSystem": provider, "serviceDefinition": service, "interfaces": ["HTTP-INSECURE-JSON"]})
}

/// The value at `pointer` in each item of a list.
pub fn each(list: &Value, pointer: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

impl Server {
    pub async fn add_system(&self, system: &Value) -> Value {
        self.operator().post("/serviceregistry/mgmt/systems", system).await["id"].clone()
    }

    pub async fn register(&self, form: Value) -> Value {
        self.operator().post("/serviceregistry/register", form).await
    }

    /// Grants a consumer the provider's first entry for a service, on its first interface. Returns the rule's id.
    pub async fn grant(&self, consumer: &str, provider: &str, service: &str) -> Value {
        let operator = self.operator();
        let find = |list: &Value, pointer: &str, name: &str| {
            list.as_array().unwrap().iter().find(|item| item.pointer(pointer).unwrap() == name).unwrap().clone()
        };
        let entries = operator.post("/serviceregistry/query", json!({"serviceDefinitionRequirement": service})).await;
        let entry = find(&entries["serviceQueryData"], "/provider/systemName", provider);
        let consumer = find(&operator.get("/serviceregistry/mgmt/systems").await["data"], "/systemName", consumer);
        let rule = json!({
            "consumerId": consumer["id"], "providerIds": [entry["provider"]["id"]],
            "serviceDefinitionIds": [entry["serviceDefinition"]["id"]], "interfaceIds": [entry["interfaces"][0]["id"]],
        });
        operator.post("/authorization/mgmt/intracloud", rule).await["data"][0]["id"].clone()
    }
}
