//! An answer as the server-sent events of each API. Every answer costs 100 tokens in, 20 out.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{Answer, Api, Request};

pub fn of(request: &Request, answer: &Answer) -> String {
    static ANSWERS: AtomicU64 = AtomicU64::new(0);
    let id = format!("{:024}", ANSWERS.fetch_add(1, Ordering::Relaxed));
    let (events, end) = match request.api {
        Api::Messages => (messages(answer, request.model(), &id), ""),
        Api::Responses => (responses(answer, &id), ""),
        Api::Chat => (chat(answer, request.model(), &id), "data: [DONE]\n\n"),
    };
    let frames = events.iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    frames.collect::<String>() + end
}

/// Two pieces, so that whoever reads the stream has to join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn messages(answer: &Answer, model: &str, id: &str) -> Vec<Value> {
    let usage = json!({"input_tokens": 100, "output_tokens": 20});
    let (block, deltas, stop_reason) = match &answer.call {
        Some((name, arguments)) => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": arguments.to_string()})],
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            halves(&answer.text).map(|text| json!({"type": "text_delta", "text": text})).into(),
            "end_turn",
        ),
    };
    let mut events = vec![
        json!({"type": "message_start", "message": {
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model,
            "content": [], "usage": usage,
        }}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    for delta in deltas {
        events.push(json!({"type": "content_block_delta", "index": 0, "delta": delta}));
    }
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(answer: &Answer, id: &str) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    let item = if let Some((name, arguments)) = &answer.call {
        let mut item = json!({
            "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string(),
        });
        if let Some((namespace, name)) = name.split_once('.') {
            (item["namespace"], item["name"]) = (namespace.into(), name.into());
        }
        item
    } else {
        let id = format!("msg_{id}");
        let mut item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
        events.push(json!({"type": "response.output_item.added", "output_index": 0, "item": item}));
        events.extend(halves(&answer.text).map(|text| {
            json!({"type": "response.output_text.delta", "item_id": id, "output_index": 0, "delta": text})
        }));
        item["content"] = json!([{"type": "output_text", "text": answer.text}]);
        item
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 20, "total_tokens": 120});
    events.extend([
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]);
    events
}

fn chat(answer: &Answer, model: &str, id: &str) -> Vec<Value> {
    let chunk = |choices: Value| json!({"id": id, "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices});
    let (deltas, finish_reason) = match &answer.call {
        Some((name, arguments)) => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (vec![json!({"role": "assistant", "tool_calls": [call]})], "tool_calls")
        }
        None => {
            let delta = |text| json!({"role": "assistant", "content": text});
            (halves(&answer.text).map(delta).into(), "stop")
        }
    };
    let mut events: Vec<_> =
        deltas.into_iter().map(|delta| chunk(json!([{"index": 0, "delta": delta}]))).collect();
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": finish_reason}])));
    let mut last = chunk(json!([]));
    last["usage"] = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120});
    events.push(last);
    events
}
