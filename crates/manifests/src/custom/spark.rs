//! The driver and the executors of a SparkApplication, sized as Spark sizes them.

use anyhow::Context;
use serde_json::{Map, Value, json};

use super::Part;

const MEBIBYTE: f64 = (1 << 20) as f64;
const DEFAULT_MEMORY_MIB: f64 = 1024.0;
const LEAST_OVERHEAD_MIB: f64 = 384.0;
const OVERHEAD_FACTOR: f64 = 0.1;
/// Python and R work outside the JVM's heap.
const NON_JVM_OVERHEAD_FACTOR: f64 = 0.4;

/// The fields of `driver` and `executor` that go into the pod's spec as they are.
const POD_FIELDS: [&str; 7] = [
    "affinity",
    "hostNetwork",
    "initContainers",
    "nodeSelector",
    "priorityClassName",
    "schedulerName",
    "tolerations",
];

/// `field` is where `spec` is.
pub fn application(name: &str, spec: &Value, field: &str) -> anyhow::Result<Vec<Part>> {
    let part = |role_name| {
        let role = Role { application: spec, field, name: role_name };
        let replicas = if role_name == "driver" { 1 } else { role.executors()? };
        let mut part =
            Part::read(role_name, format!("{field}.{role_name}"), Some(replicas), &role.template()?)?;
        part.add_label("spark-role", role_name);
        part.add_label("sparkoperator.k8s.io/app-name", name);
        Ok(part)
    };
    ["driver", "executor"].into_iter().map(part).collect()
}

/// The driver, or the executors.
struct Role<'a> {
    application: &'a Value,
    field: &'a str,
    name: &'a str,
}

/// A value as text, and where it was given.
struct Setting {
    field: String,
    text: String,
}

impl Role<'_> {
    /// The field at this path of the spec, or else this property of `sparkConf`. `*` stands for the role.
    fn setting(&self, path: &str, property: &str) -> Option<Setting> {
        let (path, property) = (path.replace('*', self.name), property.replace('*', self.name));
        let own = path.split('.').fold(self.application, |value, key| &value[key]);
        let (path, value) = match own {
            Value::Null => (format!("sparkConf.{property}"), self.application["sparkConf"].get(&property)?),
            own => (path, own),
        };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Some(Setting { field: format!("{}.{path}", self.field), text })
    }

    fn number<T: std::str::FromStr>(&self, path: &str, property: &str) -> anyhow::Result<Option<T>> {
        self.parsed(path, property, "a number", |text| text.parse().ok())
    }

    fn mebibytes(&self, path: &str, property: &str) -> anyhow::Result<Option<f64>> {
        self.parsed(path, property, "a size such as 512m or 4g", jvm_mebibytes)
    }

    fn parsed<T>(
        &self,
        path: &str,
        property: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> anyhow::Result<Option<T>> {
        let parse = |Setting { field, text }| {
            parse(&text).with_context(|| format!("{field}: {text:?} is not {expected}"))
        };
        self.setting(path, property).map(parse).transpose()
    }

    fn is_on(&self, path: &str, property: &str) -> bool {
        self.setting(path, property).is_some_and(|setting| setting.text == "true")
    }

    /// As many as it starts with.
    fn executors(&self) -> anyhow::Result<u32> {
        let mut count = self.number("executor.instances", "spark.executor.instances")?;
        if self.is_on("dynamicAllocation.enabled", "spark.dynamicAllocation.enabled") {
            for key in ["initialExecutors", "minExecutors"] {
                let path = format!("dynamicAllocation.{key}");
                count = count.max(self.number(&path, &format!("spark.{path}"))?);
            }
        }
        Ok(count.unwrap_or(1))
    }

    fn memory_mib(&self) -> anyhow::Result<f64> {
        let heap = self.mebibytes("*.memory", "spark.*.memory")?.unwrap_or(DEFAULT_MEMORY_MIB);
        let is_jvm = !matches!(self.application["type"].as_str(), Some("Python" | "R"));
        let factor = self.number("*.memoryOverheadFactor", "spark.*.memoryOverheadFactor")?;
        let factor = factor.or(self.number("memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor")?);
        let factor = factor.unwrap_or(if is_jvm { OVERHEAD_FACTOR } else { NON_JVM_OVERHEAD_FACTOR });
        let overhead = self.mebibytes("*.memoryOverhead", "spark.*.memoryOverhead")?;
        let mut total = heap + overhead.unwrap_or((heap * factor).floor().max(LEAST_OVERHEAD_MIB));
        if self.name == "executor" {
            total += self.mebibytes("", "spark.executor.pyspark.memory")?.unwrap_or(0.0);
            if self.is_on("", "spark.memory.offHeap.enabled") {
                total += self.mebibytes("", "spark.memory.offHeap.size")?.unwrap_or(0.0);
            }
        }
        Ok(total)
    }

    fn container(&self) -> anyhow::Result<Value> {
        let cpu = self.setting("*.coreRequest", "spark.kubernetes.*.request.cores");
        let cpu = cpu.or_else(|| self.setting("*.cores", "spark.*.cores"));
        let cpu = cpu.map_or_else(|| "1".to_owned(), |setting| setting.text);
        let mut requests = json!({"cpu": cpu, "memory": format!("{}Mi", self.memory_mib()?)});
        let gpu = &self.application[self.name]["gpu"];
        if let Some(resource) = gpu["name"].as_str() {
            requests[resource] = gpu["quantity"].clone();
        }
        Ok(json!({"name": self.name, "resources": {"requests": requests}}))
    }

    /// The role's own template, if it has one, with the role's fields on top.
    fn template(&self) -> anyhow::Result<Value> {
        let own = &self.application[self.name];
        let apache = &self.application[format!("{}Spec", self.name)]["podTemplateSpec"];
        let template = own.get("template").unwrap_or(apache);

        let mut pod = fields_of(&template["spec"]);
        pod.extend(self.application.get("nodeSelector").map(|all| ("nodeSelector".to_owned(), all.clone())));
        pod.extend(POD_FIELDS.iter().filter_map(|&key| Some((key.to_owned(), own.get(key)?.clone()))));
        // Spark takes the template's first container for its own.
        let others = items_of(&template["spec"]["containers"]).skip(1).chain(items_of(&own["sidecars"]));
        pod.insert("containers".into(), [self.container()?].into_iter().chain(others.cloned()).collect());

        let mut labels = fields_of(&template["metadata"]["labels"]);
        labels.extend(fields_of(&own["labels"]));
        Ok(json!({"metadata": {"labels": labels}, "spec": pod}))
    }
}

fn fields_of(value: &Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

fn items_of(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The JVM's units are binary, in either case. A number alone is in mebibytes.
fn jvm_mebibytes(text: &str) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match &text[number.len()..] {
        "b" => 0,
        "k" | "kb" | "ki" => 1,
        "" | "m" | "mb" | "mi" => 2,
        "g" | "gb" | "gi" => 3,
        "t" | "tb" | "ti" => 4,
        _ => return None,
    };
    Some((number.parse::<u64>().ok()? as f64 * 1024f64.powi(power) / MEBIBYTE).floor())
}
