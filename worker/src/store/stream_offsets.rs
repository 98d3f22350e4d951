//! How far each inbound source has read a RabbitMQ stream.
