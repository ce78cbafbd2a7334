//! One tab of a headless Chromium, driven over the DevTools pipe. Chromium ends when the pipe closes.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::TempDir;

use super::*;

const FLAGS: &str = "--headless --remote-debugging-pipe --window-size=1280,700 --disable-gpu --disable-quic \
    --no-first-run --disable-background-networking --disable-component-update --disable-sync --disable-dev-shm-usage";

pub struct Tab {
    pipe: RefCell<(Child, BufReader<ChildStdout>)>,
    session: Value,
    /// Errors of scripts, and whatever the browser refused to load or run.
    pub complaints: RefCell<Vec<Value>>,
    _profile: TempDir,
}

impl Tab {
    /// The names are made to mean this machine, and no other name resolves.
    pub fn start(local_names: &[&str]) -> Self {
        let profile = TempDir::new().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        let rules = String::from_iter(
            local_names
                .iter()
                .map(|name| format!("MAP {name} 127.0.0.1, ")),
        );
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#,
            "sh",
        ]);
        command
            .args(FLAGS.split_whitespace())
            .args(is_root.then_some("--no-sandbox"));
        command.arg(format!(
            "--host-resolver-rules={rules}MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        ));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut tab = Self {
            pipe: RefCell::new((child, answers)),
            session: Value::Null,
            complaints: RefCell::default(),
            _profile: profile,
        };
        let target = tab
            .call("Target.createTarget", json!({"url": "about:blank"}))
            .unwrap();
        tab.session = tab
            .call("Target.attachToTarget", target.set("flatten", true))
            .unwrap()["sessionId"]
            .take();
        for method in ["Runtime.enable", "Log.enable", "Page.bringToFront"] {
            tab.call(method, json!({})).unwrap();
        }
        tab
    }

    fn call(&self, method: &str, params: Value) -> Result<Value, String> {
        let (child, answers) = &mut *self.pipe.borrow_mut();
        let mut request = json!({"id": 1, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        write!(child.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            answers.read_until(0, &mut bytes).unwrap();
            bytes
                .pop()
                .expect("Chromium has ended, or is not on the PATH");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["method"] == "Runtime.exceptionThrown"
                || message.at("params.entry.source") == "security"
            {
                self.complaints.borrow_mut().push(message);
            } else if message["id"] == 1 {
                return message
                    .get("error")
                    .map(Value::to_string)
                    .map_or_else(|| Ok(message["result"].take()), Err);
            }
        }
    }

    pub fn set_size(&self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size)
            .unwrap();
    }

    /// How often the page has been laid out since the first call.
    pub fn layouts(&self) -> f64 {
        self.call("Performance.enable", json!({})).unwrap();
        let all = self.call("Performance.getMetrics", json!({})).unwrap();
        all.list("metrics")
            .iter()
            .find(|one| one["name"] == "LayoutCount")
            .unwrap()["value"]
            .as_f64()
            .unwrap()
    }

    pub fn open(&self, url: &str) {
        self.call("Page.navigate", json!({"url": url})).unwrap();
    }

    fn try_run(&self, script: &str) -> Result<Value, String> {
        let script = format!("var $ = (selector) => document.querySelector(selector); {script}");
        let answer = self.call(
            "Runtime.evaluate",
            json!({"expression": script, "returnByValue": true}),
        )?;
        answer.get("exceptionDetails").map_or_else(
            || Ok(answer.at("result.value").clone()),
            |e| Err(e.to_string()),
        )
    }

    /// In a script, `$` is `document.querySelector`.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.try_run(script).unwrap()
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        LAB.wait(condition, || match self.try_run(condition)? {
            Value::Bool(true) => Ok(()),
            _ => Err(self
                .try_run("location.href + document.body.innerText")?
                .to_string()),
        });
    }

    #[track_caller]
    pub fn until_shown(&self, selector: &str, text: &str) {
        let element = format!("$({})", json!(selector));
        self.until(&format!(
            "{element}.checkVisibility() && {element}.innerText.includes({})",
            json!(text)
        ));
    }

    #[track_caller]
    pub fn until_live(&self, path: &str) {
        self.until(&format!(
            "location.pathname.endsWith({}) && document.body.dataset.link == 'live'",
            json!(path)
        ));
    }

    /// A character, or a key's name such as `ArrowDown`.
    pub fn press(&self, key: &str) {
        let text = match key {
            "Enter" => "\r",
            key if key.len() == 1 => key,
            _ => "",
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text}),
            )
            .unwrap();
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // Waiting closes the pipe. The profile can be removed only afterwards.
        let _ = self.pipe.get_mut().0.wait();
    }
}
