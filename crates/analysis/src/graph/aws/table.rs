//! The table of steps by which one IAM principal takes over another. To add one, add its row here, and a case with a
//! near miss to the tests.

use crate::graph::StepKind::{self, AccessKey, ChangeTrust, EnterService, LoginProfile, PassRole};

pub(super) const PASS_ROLE: &str = "iam:PassRole";
const LAMBDA: Victim = Victim::RoleOf("lambda.amazonaws.com");
const EC2: Victim = Victim::InProfile;
const STACKS: Victim = Victim::RoleOf("cloudformation.amazonaws.com");
const BUILDS: Victim = Victim::RoleOf("codebuild.amazonaws.com");
const SAGEMAKER: Victim = Victim::RoleOf("sagemaker.amazonaws.com");
const GLUE: Victim = Victim::RoleOf("glue.amazonaws.com");
const TASKS: Victim = Victim::RoleOf("ecs-tasks.amazonaws.com");
const STARTING_A_BUILD: &[&str] = &["codebuild:StartBuild", "codebuild:StartBuildBatch"];
const STARTING_AN_INSTANCE: &[&str] = &["ec2:RunInstances", "ec2:RequestSpotInstances"];

/// The principals that a technique can take over. They are always in the caller's own account.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Victim {
    User,
    /// Any role that AWS does not protect.
    Role,
    /// A role that trusts this service.
    RoleOf(&'static str),
    /// A role that trusts EC2, and is in an instance profile.
    InProfile,
}

impl Victim {
    pub(super) fn service(self) -> Option<&'static str> {
        match self {
            Self::RoleOf(service) => Some(service),
            Self::InProfile => Some("ec2.amazonaws.com"),
            Self::User | Self::Role => None,
        }
    }
}

/// One way to take over a user or a role.
pub(super) struct Technique {
    pub(super) kind: StepKind,
    pub(super) victim: Victim,
    /// The action that must be allowed on the user or role itself.
    pub(super) action: Option<&'static str>,
    /// The further actions that it needs: one from each list, on any resource of that action's service.
    pub(super) needs: &'static [&'static [&'static str]],
    pub(super) doubt: Option<&'static str>,
}

const fn changing(kind: StepKind, victim: Victim, action: &'static str, doubt: Option<&'static str>) -> Technique {
    Technique { kind, victim, action: Some(action), needs: &[], doubt }
}

const fn passing(victim: Victim, needs: &'static [&'static [&'static str]], doubt: Option<&'static str>) -> Technique {
    Technique { kind: PassRole, victim, action: Some(PASS_ROLE), needs, doubt }
}

/// A technique that gets code into something which already runs with the role. The inputs never show what is running,
/// so it is never certain.
const fn entering(victim: Victim, needs: &'static [&'static [&'static str]], what: &'static str) -> Technique {
    Technique { kind: EnterService, victim, action: None, needs, doubt: Some(what) }
}

/// Every technique. If a caller could use several, the first is shown.
pub(super) const TECHNIQUES: &[Technique] = &[
    changing(ChangeTrust, Victim::Role, "iam:UpdateAssumeRolePolicy", None),
    changing(AccessKey, Victim::User, "iam:CreateAccessKey", None),
    changing(LoginProfile, Victim::User, "iam:CreateLoginProfile", None),
    changing(LoginProfile, Victim::User, "iam:UpdateLoginProfile", None),
    passing(
        LAMBDA,
        &[
            &["lambda:CreateFunction"],
            &["lambda:InvokeFunction", "lambda:AddPermission", "lambda:CreateEventSourceMapping"],
        ],
        None,
    ),
    passing(LAMBDA, &[&["lambda:CreateFunction"]], Some("something else must invoke the function")),
    passing(LAMBDA, &[&["lambda:UpdateFunctionConfiguration"]], Some("there must be a function to change")),
    passing(EC2, &[STARTING_AN_INSTANCE], None),
    passing(
        Victim::RoleOf("ec2.amazonaws.com"),
        &[STARTING_AN_INSTANCE, &["iam:CreateInstanceProfile"], &["iam:AddRoleToInstanceProfile"]],
        None,
    ),
    passing(
        Victim::RoleOf("ec2.amazonaws.com"),
        &[&["iam:AddRoleToInstanceProfile"]],
        Some("there must be an instance profile with room for it, on an instance that it controls"),
    ),
    passing(
        EC2,
        &[&["ec2:AssociateIamInstanceProfile", "ec2:ReplaceIamInstanceProfileAssociation"]],
        Some("it must control an instance"),
    ),
    passing(
        EC2,
        &[
            &["autoscaling:CreateLaunchConfiguration"],
            &["autoscaling:CreateAutoScalingGroup", "autoscaling:UpdateAutoScalingGroup"],
        ],
        None,
    ),
    passing(STACKS, &[&["cloudformation:CreateStack"]], None),
    passing(STACKS, &[&["cloudformation:CreateChangeSet"], &["cloudformation:ExecuteChangeSet"]], None),
    passing(STACKS, &[&["cloudformation:UpdateStack"]], Some("there must be a stack to change")),
    passing(BUILDS, &[&["codebuild:CreateProject"], STARTING_A_BUILD], None),
    passing(BUILDS, &[&["codebuild:UpdateProject"], STARTING_A_BUILD], Some("there must be a project to change")),
    passing(
        SAGEMAKER,
        &[&["sagemaker:CreateNotebookInstance", "sagemaker:CreateTrainingJob", "sagemaker:CreateProcessingJob"]],
        None,
    ),
    passing(GLUE, &[&["glue:CreateDevEndpoint"]], None),
    passing(GLUE, &[&["glue:CreateJob"], &["glue:StartJobRun", "glue:CreateTrigger"]], None),
    passing(GLUE, &[&["glue:UpdateJob"]], Some("there must be a job to change")),
    passing(TASKS, &[&["ecs:RegisterTaskDefinition"], &["ecs:RunTask", "ecs:StartTask", "ecs:CreateService"]], None),
    passing(TASKS, &[&["ecs:RunTask", "ecs:StartTask"]], Some("there must be a task definition to run")),
    passing(
        Victim::RoleOf("states.amazonaws.com"),
        &[&["states:CreateStateMachine"], &["states:StartExecution"]],
        None,
    ),
    passing(Victim::RoleOf("tasks.apprunner.amazonaws.com"), &[&["apprunner:CreateService"]], None),
    passing(
        Victim::RoleOf("datapipeline.amazonaws.com"),
        &[&["datapipeline:CreatePipeline"], &["datapipeline:PutPipelineDefinition"]],
        None,
    ),
    entering(
        LAMBDA,
        &[&["lambda:UpdateFunctionCode", "lambda:UpdateFunctionConfiguration"]],
        "there must be a function with this role",
    ),
    entering(
        EC2,
        &[&[
            "ssm:SendCommand",
            "ssm:StartSession",
            "ec2-instance-connect:SendSSHPublicKey",
            "ec2:ModifyInstanceAttribute",
        ]],
        "there must be an instance with this role",
    ),
    entering(
        EC2,
        &[&["autoscaling:CreateAutoScalingGroup", "ec2:CreateLaunchTemplateVersion"]],
        "there must be a launch configuration or template with this role",
    ),
    entering(STACKS, &[&["cloudformation:UpdateStack"]], "there must be a stack with this role"),
    entering(
        STACKS,
        &[&["cloudformation:CreateChangeSet"], &["cloudformation:ExecuteChangeSet"]],
        "there must be a stack with this role",
    ),
    entering(BUILDS, &[STARTING_A_BUILD], "there must be a project with this role"),
    entering(
        SAGEMAKER,
        &[&["sagemaker:CreatePresignedNotebookInstanceUrl"]],
        "there must be a notebook with this role",
    ),
    entering(GLUE, &[&["glue:UpdateDevEndpoint"]], "there must be a development endpoint with this role"),
    entering(TASKS, &[&["ecs:ExecuteCommand"]], "there must be a task with this role"),
];
