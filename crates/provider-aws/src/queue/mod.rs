//! The interruption queue, read with only the three actions that Karpenter's policy allows.

mod events;

use aws_sdk_sqs::Client;
use tenon_provider::{Error, Message};
use tokio::sync::OnceCell;

pub use self::events::read as read_event;
use crate::account::Account;
use crate::error::SdkResult;
use crate::settings::{NoticeSettings, given};

const GET_URL: &str = "GetQueueUrl";
/// The most that SQS allows, as is the wait.
const MESSAGES_PER_CALL: i32 = 10;
const WAIT_SECONDS: i32 = 20;
/// How long a notice is delayed if a replica dies holding it, out of the two minutes that a spot instance has left.
const HIDDEN_SECONDS: i32 = 10;

pub struct Queue {
    sqs: Client,
    name: String,
    url: OnceCell<String>,
}

impl Queue {
    /// `None` if the settings name no queue.
    pub fn configured(settings: &NoticeSettings, account: &Account) -> Option<Self> {
        let name = given(&settings.interruption_queue)?;
        Some(Self { sqs: account.sqs.clone(), name: name.to_owned(), url: OnceCell::new() })
    }

    pub async fn receive(&self) -> Result<Vec<Message>, Error> {
        let request = self.sqs.receive_message().queue_url(self.url().await?);
        let request = request
            .max_number_of_messages(MESSAGES_PER_CALL)
            .wait_time_seconds(WAIT_SECONDS)
            .visibility_timeout(HIDDEN_SECONDS);
        let received = request.send().await.during("ReceiveMessage")?.messages.unwrap_or_default();
        let messages = received.into_iter().filter_map(|message| {
            let (notices, announced_at) = read_event(message.body().unwrap_or_default())
                .inspect_err(|error| tracing::warn!(id = message.message_id(), %error, "unreadable message"))
                .unwrap_or_default();
            Some(Message { notices, announced_at, receipt: message.receipt_handle? })
        });
        Ok(messages.collect())
    }

    pub async fn delete(&self, receipt: &str) -> Result<(), Error> {
        let request = self.sqs.delete_message().queue_url(self.url().await?).receipt_handle(receipt);
        request.send().await.during("DeleteMessage").map(drop)
    }

    pub fn subject(&self) -> String {
        format!("interruption queue {}", self.name)
    }

    /// Tries each action, and returns those that fail. No message is deleted, or hidden from its consumers.
    pub async fn probe(&self) -> Vec<(&'static str, Error)> {
        let url = match self.look_up().await {
            Ok(url) => url,
            Err(error) => return vec![("sqs:GetQueueUrl", error)],
        };
        let peek = self.sqs.receive_message().queue_url(&url).wait_time_seconds(0).visibility_timeout(0);
        let received = peek.send().await.during("ReceiveMessage");
        let deleted = self.sqs.delete_message().queue_url(&url).receipt_handle("none").send().await;
        let deleted =
            deleted.tolerating("DeleteMessage", &["ReceiptHandleIsInvalid", "InvalidParameterValue"]);
        let errors = [("sqs:ReceiveMessage", received.err()), ("sqs:DeleteMessage", deleted.err())];
        errors.into_iter().filter_map(|(action, error)| Some((action, error?))).collect()
    }

    async fn url(&self) -> Result<&String, Error> {
        self.url.get_or_try_init(|| self.look_up()).await
    }

    async fn look_up(&self) -> Result<String, Error> {
        let found = self.sqs.get_queue_url().queue_name(&self.name).send().await.during(GET_URL)?;
        found
            .queue_url
            .ok_or_else(|| Error::unavailable(GET_URL, format!("the queue {} has no URL", self.name)))
    }
}
